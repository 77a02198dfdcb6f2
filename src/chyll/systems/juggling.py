"""Section 6.3 of the paper: a ball over a paddle, in MuJoCo, as a Gymnasium environment.

`gymnasium.make("chyll.systems.juggling:chyll/Juggling-v0")` makes it.
"""

from typing import Any

import numpy as np

from chyll.errors import InputError, missing_extra

try:
    import gymnasium
    import mujoco
except ImportError as error:
    raise missing_extra("Juggling", error, "control") from None

STATES = ["ball_height", "ball_velocity", "paddle_height", "paddle_velocity"]
INPUTS = ["command"]

GRAVITY = 9.81
BALL_MASS, BALL_RADIUS = 0.1, 0.03
PADDLE_MASS, PADDLE_THICKNESS = 1.0, 0.04
GAIN = 50.0  # N s/m, on the command less the paddle's velocity
STIFFNESS, IMPEDANCE = 1e6, 0.95  # of the contact, in MuJoCo's terms
FASTEST = 1.5  # m/s, of the command
DT = 0.025
STEPS = 400
PEAK = 1.2
PADDLE_RANGE = (0.1, 0.8)
PENALTY = 100.0

_PHYSICS_STEPS = 100
_FARTHEST = 100.0
_PADDLE_WIDTH = 0.3
_PIXEL, _PICTURE = 0.004, (400, 200)  # its side in metres; rows and columns from the floor up

# MuJoCo's default contact does not bounce. This one is an undamped spring.
_XML = f"""
<mujoco>
  <option timestep="{DT / _PHYSICS_STEPS}" integrator="RK4" gravity="0 0 {-GRAVITY}"/>
  <default>
    <joint type="slide" axis="0 0 1"/>
    <geom solref="{-STIFFNESS} 0" solimp="{IMPEDANCE} {IMPEDANCE} 0.001" condim="1"/>
  </default>
  <worldbody>
    <body>
      <joint/>
      <geom type="sphere" size="{BALL_RADIUS}" mass="{BALL_MASS}"/>
    </body>
    <body>
      <joint name="paddle"/>
      <geom type="box" size="{_PADDLE_WIDTH / 2} 0.15 {PADDLE_THICKNESS / 2}"
            mass="{PADDLE_MASS}"/>
    </body>
  </worldbody>
  <actuator>
    <general joint="paddle" gainprm="{GAIN}" biastype="affine"
             biasprm="{PADDLE_MASS * GRAVITY} 0 {-GAIN}"/>
  </actuator>
</mujoco>
"""


def cost(x: Any, u: Any = None) -> Any:
    """Equation 10 of the paper, for states (..., 4) in NumPy or JAX."""
    energy = x[..., 1] ** 2 / 2 + GRAVITY * x[..., 0]
    outside = abs(x[..., 2] - x[..., 2].clip(*PADDLE_RANGE))
    return (energy - GRAVITY * PEAK) ** 2 + PENALTY * outside


class Juggling(gymnasium.Env):
    """Observations are the STATES, the action is the paddle's wanted velocity, the reward -cost.

    A trial starts from rest. With `wide`, starts cover all that a trial or a plan may reach.
    With `render_mode="rgb_array"`, `render` gives a side view, which needs no display.
    """

    dt = DT
    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / DT)}  # noqa: RUF012

    def __init__(self, wide: bool = False, render_mode: str | None = None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode={render_mode!r} is unknown. Give 'rgb_array' or None.")
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(-_FARTHEST, _FARTHEST, (4,), np.float64)
        self.action_space = gymnasium.spaces.Box(-FASTEST, FASTEST, (1,), np.float64)
        self._wide = wide
        self._model = mujoco.MjModel.from_xml_string(_XML)
        self._data = mujoco.MjData(self._model)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        uniform = self.np_random.uniform
        mujoco.mj_resetData(self._model, self._data)
        if self._wide:
            paddle = uniform(0.0, 0.9)
            self._data.qpos[:] = paddle + uniform(0.1, 1.0), paddle
            self._data.qvel[:] = uniform(-3, 3), uniform(-FASTEST, FASTEST)
        else:
            self._data.qpos[:] = uniform(0.6, 0.9), 0.3
        return self._state(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        command = np.ravel(action).astype(float)
        if command.shape != (1,) or np.isnan(command[0]):
            raise InputError(f"The action is {action!r}. Give one velocity, in m/s.")
        self._data.ctrl[:] = command.clip(-FASTEST, FASTEST)
        mujoco.mj_step(self._model, self._data, _PHYSICS_STEPS)
        x = self._state()
        lost = bool(np.abs(x).max() > _FARTHEST)
        return x.clip(-_FARTHEST, _FARTHEST), -float(cost(x)), lost, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        (ball, paddle), (rows, columns) = self._data.qpos, np.indices(_PICTURE) + 0.5
        up, across = _PIXEL * (_PICTURE[0] - rows), _PIXEL * abs(columns - _PICTURE[1] / 2)
        frame = np.full((*_PICTURE, 3), 255, np.uint8)
        frame[abs(up - PEAK) < _PIXEL] = 200
        level = abs(up - paddle) < PADDLE_THICKNESS / 2
        frame[level & (across < _PADDLE_WIDTH / 2)] = 0, 114, 178
        frame[np.hypot(up - ball, across) < BALL_RADIUS] = 213, 94, 0
        return frame

    def _state(self) -> np.ndarray:
        return np.column_stack([self._data.qpos, self._data.qvel]).ravel()


gymnasium.register("chyll/Juggling-v0", f"{__name__}:Juggling", max_episode_steps=STEPS)
