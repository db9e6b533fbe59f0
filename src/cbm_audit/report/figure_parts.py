"""What the figures of several experiments share."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from cbm_audit.report.style import tick_labels

METHODS = {"pcbm": "PCBM", "lfcbm": "LF-CBM", "vlgcbm": "VLG-CBM"}


def annotated_matrix(axes: Axes, means: pd.DataFrame, spreads: pd.DataFrame, top: float, between: str) -> AxesImage:
    image = axes.imshow(means, cmap=colormaps["Blues"].with_extremes(bad="#eeeeee"), vmin=0, vmax=top, aspect="auto")
    for (row, column), mean in np.ndenumerate(means.to_numpy()):
        spread = spreads.iat[row, column]
        text = (
            "undefined"
            if np.isnan(mean)
            else f"{round(mean, 2) + 0:.2f}" + ("" if np.isnan(spread) else f"{between}± {spread:.2f}")
        )
        axes.text(column, row, text, ha="center", va="center", color="white" if mean > 0.6 * top else "black")
    axes.set_xticks(range(means.shape[1]), tick_labels(means.columns))
    axes.set_yticks(range(means.shape[0]), tick_labels(means.index))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def model_labels(table: pd.DataFrame) -> pd.Series:
    """ "PCBM, task"; or the model's own name, where two models would get the same label."""
    labels = table["method"].map(METHODS) + ", " + table["source"]
    return labels.where(table.groupby(labels)["model"].transform("nunique") == 1, table["model"])
