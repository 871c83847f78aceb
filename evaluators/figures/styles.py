"""How lines are told apart: by colours that suit every kind of colour vision, and in grey by markers and dashes."""

COLOURS = (  # Okabe and Ito's, less the yellow, and then Tol's
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#332288", "#999933", "#882255", "#44aa99", "#888888"),
)
MARKERS = {  # Matplotlib's names, and Plotly's
    **{"o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross"},
    **{"X": "x", "*": "star", "<": "triangle-left", "p": "pentagon", ">": "triangle-right", "h": "hexagon"},
    "d": "diamond-tall",
}
DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}


def line_style(method: int, variant: int = 0) -> dict[str, str]:
    """A method has a colour and a marker. Its variants, such as detectors, have their own dashes and fillings."""
    return {
        "color": COLOURS[method % len(COLOURS)],
        "marker": list(MARKERS)[method % len(MARKERS)],
        "linestyle": list(DASHES)[variant % len(DASHES)],
        "fillstyle": ("full", "none")[(variant + variant // len(DASHES)) % 2],
    }


def plotly_style(method: int, variant: int) -> dict[str, str]:
    style = line_style(method, variant)
    symbol = MARKERS[style["marker"]] + ("-open" if style["fillstyle"] == "none" else "")
    return {"color": style["color"], "symbol": symbol, "dash": DASHES[style["linestyle"]]}
