"""Bring the description in an older model file, and its arrays, up to the present format."""

from typing import Any

import numpy as np

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _from_1(model: Json, arrays: Arrays) -> Json:
    """Format 2 adds the other members of an ensemble, the held-out runs and the training curves."""
    return model | {"others": [], "trials": None, "curves": {}}


def _from_2(model: Json, arrays: Arrays) -> Json:
    """Format 3 lists the members, and each one's routes. A chart is an automaton of one mode."""

    def added(values: Any) -> str:
        arrays[name := f"migrated {len(arrays)}"] = np.array(values, np.float32)
        return name

    def guard(seam: Json) -> Json:
        return {"surface": seam["guard"], "slack": seam["slack"]}

    def levels(chart: Json) -> list[Json]:
        return [
            {"column": m["column"], "values": added(arrays[m["levels"]])} for m in chart["modes"]
        ]

    def automaton(chart: Json, step: float) -> Json:
        gain = arrays[chart["flow"].pop("gain")]
        if correction := chart["flow"]["correction"]:
            correction["layers"][-1] = added(arrays[correction["layers"][-1]] * gain)
        edges = [
            {"source": 0, "target": 0, "guard": guard(seam), "reset": seam["shift"]}
            | {"departures": seam["departures"]}
            for seam in chart["seams"]
        ]
        parts = {"modes": [{"name": "flow", "flow": chart["flow"]}], "edges": edges}
        return parts | {"levels": levels(chart), "largest_step": added(step)}

    def latent(embedding: Json, chart: Json, step: float) -> Json:
        parts = embedding["latent"] | embedding["decoder"]
        parts |= {"decoder": parts.pop("direct"), "guards": list(map(guard, embedding["seams"]))}
        return parts | {"levels": levels(chart), "largest_step": added(step)}

    def direct(old: Json) -> Json:
        period, wraps = (arrays[old["angles"][key]] for key in ("period", "wraps"))
        angles = [{"column": int(k), "ends": added([0, period[k]])} for k in np.flatnonzero(wraps)]
        times = {"horizon": added(old["horizon"]), "lags": added(arrays[old["lags"]])}
        return old | times | {"recorded": len(model["state_names"]), "angles": angles}

    def member(old: Json) -> Json:
        dynamics, routes = old["dynamics"], {}
        chart, embedding, observer = dynamics["chart"], dynamics["embedding"], old["observer"]
        if model["settings"].get("recipe") != "paper":  # whose chart is a blank
            routes["automaton"] = automaton(chart, dynamics["chart_step"])
        if embedding:
            routes["latent"] = latent(embedding, chart, dynamics["latent_step"])
        if old["direct"]:
            routes["direct"] = direct(old["direct"])
        if observer:
            bounds = arrays[chart["flow"]["bounds"]][:, : len(arrays[old["scaling"]["mean"]])]
            observer = observer | {"bounds": added(bounds), "span": 5}
        named = {"chart": "automaton", "latent": "latent"}[dynamics["route"]]
        first = "direct" if old["direct"] else named
        ordered = [routes[name] | {"route": name} for name in dict.fromkeys([first, *routes])]
        shared = {"scaling": old["scaling"], "angles": old["angles"]}
        return shared | {"observer": observer, "routes": ordered}

    members = [model.pop("predictor"), *model.pop("others")]
    return model | {"members": list(map(member, members))}


def migrated(model: Json, arrays: Arrays, version: int) -> Json:
    for step in (_from_1, _from_2)[version - 1 :]:
        model = step(model, arrays)
    return model
