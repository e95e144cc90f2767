"""The look of a chart, and its SVG element.

Keep other people's text out of charts, since matplotlib reads ``$`` and ``_`` in it as markup.
"""

import io
import re

import matplotlib.style
from matplotlib.figure import Figure

INK, STOCK, PLUGIN, RULE = "#1f2933", "#b4532a", "#0b7a75", "#d9dee3"
# More colours than these cannot be told apart.
PALETTE = (
    *("#4477c2", "#f28e2b", "#4fa35a", "#dc4f54", "#9a6fc4", "#3fb8c0"),
    *("#e8c63a", "#ef8fbf", "#96664a", "#a5cf52", "#a3307f", "#98c2f0"),
)
GREY = "#9aa0a6"
# Inches.
WIDTH = 11

_STYLE = {
    "svg.fonttype": "none",
    "font.size": 10,
    "figure.constrained_layout.wspace": 0.04,
    "axes.edgecolor": RULE,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
# The defaults first, in place of whatever the user's matplotlibrc says.
styled = matplotlib.style.context(["default", _STYLE])


def svg(figure: Figure, name: str) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata=no_metadata, transparent=True)
    element = "".join(text.getvalue().partition("<svg")[1:])
    # Each figure numbers its groups from 1, and a page's ids must be unique.
    return re.sub('<g id="[^"]*"', "<g", element)
