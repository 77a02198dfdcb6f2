"""The equations of the systems with modes, as a user who knew them would write them."""

STRUCTURES = {
    "room": """
        states = ["temperature"]
        parameters = { outside = 10, cooling = 3000, hot = 30, heating = 1800, low = 19, high = 22 }
        modes.off = { temperature = "(outside - temperature) / cooling" }
        modes.on = { temperature = "(hot - temperature) / heating" }
        edges = [
            { from = "off", to = "on", when = "temperature < low" },
            { from = "on", to = "off", when = "temperature > high" },
        ]
    """,
    "belt": """
        states = ["x", "v"]
        parameters = { k = 10, c = 0.2, speed = 0.1, static = 3, kinetic = 2 }
        modes.stick = { x = "speed", v = 0 }
        modes.behind = { x = "v", v = "-k * x - c * v + kinetic" }
        modes.ahead = { x = "v", v = "-k * x - c * v - kinetic" }
        edges = [
            { from = "stick", to = "behind", when = "k * x + c * v > static" },
            { from = "stick", to = "ahead", when = "k * x + c * v < -static" },
            { from = "behind", to = "stick", when = "v > speed", reset = { v = "speed" } },
            { from = "ahead", to = "stick", when = "v < speed", reset = { v = "speed" } },
        ]
    """,
    "hopper": """
        states = ["y", "v"]
        parameters = { g = 9.81, k = 300, c = 2, leg = 0.5, thrust = 6 }
        modes.flight = { y = "v", v = "-g" }
        modes.landing = { y = "v", v = "k * (leg - y) - c * v - g" }
        modes.push = { y = "v", v = "k * (leg - y) - c * v - g + thrust" }
        edges = [
            { from = "flight", to = "landing", when = "y < leg" },
            { from = "landing", to = "push", when = "v > 0" },
            { from = "push", to = "flight", when = "y > leg" },
        ]
    """,
    "buck": """
        states = ["i", "v"]
        inputs = ["u"]
        parameters = { supply = 12, drop = 0.5, L = 1e-4, C = 47e-6, load = 20, r = 0.3 }
        modes.on = { i = "(supply - v - r * i) / L", v = "(i - v / load) / C" }
        modes.diode = { i = "(-drop - v - r * i) / L", v = "(i - v / load) / C" }
        modes.blocked = { i = 0, v = "-v / (load * C)" }
        edges = [
            { from = "on", to = "diode", when = "u < 0.5" },
            { from = "diode", to = "on", when = "u > 0.5" },
            { from = "diode", to = "blocked", when = "i < 0", reset = { i = 0 } },
            { from = "blocked", to = "on", when = "u > 0.5" },
        ]
    """,
    "backlash": """
        states = ["twist", "motor", "load"]
        inputs = ["u"]
        parameters = { k = 60, c = 1.5, play = 0.1, gain = 2, drag = 1, brake = 0.5 }
        edges = [
            { from = "free", to = "meshed", when = "abs(twist) > play" },
            { from = "meshed", to = "free", when = "abs(twist) < play" },
        ]
        [modes.free]
        twist = "motor - load"
        motor = "gain * u - drag * motor"
        load = "-brake * load"
        [modes.meshed]
        twist = "motor - load"
        motor = "gain * (u - k * (twist - play * sign(twist)) - c * (motor - load)) - drag * motor"
        load = "k * (twist - play * sign(twist)) + c * (motor - load) - brake * load"
    """,
    "tanks": """
        states = ["lower", "upper"]
        inputs = ["u"]
        parameters = { pump = 0.04, hole = 0.05, drain = 0.06, brim = 10, share = 0.5 }
        [modes.filling]
        lower = "hole * sqrt(upper) - drain * sqrt(lower)"
        upper = "pump * u - hole * sqrt(upper)"
        [modes.spilling]
        lower = "hole * sqrt(upper) - drain * sqrt(lower) + share * (pump * u - hole * sqrt(upper))"
        upper = 0
        [[edges]]
        from = "filling"
        to = "spilling"
        when = "upper > brim and pump * u > hole * sqrt(upper)"
        reset = { upper = "brim" }
        [[edges]]
        from = "spilling"
        to = "filling"
        when = "pump * u < hole * sqrt(upper)"
    """,
}
