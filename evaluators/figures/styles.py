"""How lines are told apart: by colour, and without colour by their markers and dashes."""

COLOURS = (  # Okabe and Ito's less the yellow, and Tol's, which suit every kind of colour vision; and then any others
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#332288", "#999933", "#882255", "#44aa99", "#8c510a"),
    *("#e4002b", "#7b3fe4", "#1b5e20", "#ff4fd8", "#66c200", "#ff8f80", "#1f3cff", "#b39ddb"),
)
MARKERS = {  # Matplotlib's names, and Plotly's
    **{"o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross"},
    **{"X": "x", "*": "star", "<": "triangle-left", "p": "pentagon", ">": "triangle-right", "h": "hexagon"},
    "d": "diamond-tall",
}
DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}
CONTROL, GREY = -1, "#777777"
"""The number and the colour of every control, which no method has."""


def line_style(method: int, variant: int = 0) -> dict[str, str]:
    """A method has one colour. Its further variants, such as detectors, have their own dashes and open markers."""
    if method == CONTROL:
        dashes = list(DASHES)[1 + variant % (len(DASHES) - 1)]
        return {"color": GREY, "marker": "", "linestyle": dashes, "fillstyle": "none"}
    return {
        "color": COLOURS[method % len(COLOURS)],
        "marker": list(MARKERS)[(method + 2 * variant) % len(MARKERS)],
        "linestyle": list(DASHES)[variant % len(DASHES)],
        "fillstyle": "none" if variant else "full",
    }


def plotly_style(method: int, variant: int) -> dict[str, str]:
    style = line_style(method, variant)
    symbol = style["marker"] and MARKERS[style["marker"]] + ("-open" if style["fillstyle"] == "none" else "")
    return {"color": style["color"], "symbol": symbol, "dash": DASHES[style["linestyle"]]}
