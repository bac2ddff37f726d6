"""The same forest, on a Dask cluster."""

from quickwood.support.extras import require

require("distributed", "dask")

from quickwood.dask.cluster import connect  # noqa: E402
from quickwood.dask.fitting import fit  # noqa: E402
from quickwood.dask.prediction import predict, predict_proba  # noqa: E402

__all__ = ["connect", "fit", "predict", "predict_proba"]
