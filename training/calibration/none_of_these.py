"""The curve from the OOD score to the probability that an image shows none of the classes."""

from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from model.bundle.schema import NoneOfThese

QUANTILES = (np.arange(64) + 0.5) / 64
STAND_INS = 20  # the stand-in scores together weigh as much as this many real outliers
SLOPE_SPREAD = 10  # of the prior on the slope, in log-odds between a typical known image and a synthetic outlier


class Outliers(NamedTuple):
    """OOD scores of images that show no class, and that the score was not trained on."""

    synthetic_score: float  # typical of an image that is nothing like the classes
    quantiles: list[float]  # of the real ones
    images: int

    @classmethod
    def of(cls, synthetic_score: float, real: np.ndarray) -> "Outliers":
        """Summarise the scores of real unrelated images, of which there may be none."""
        return cls(synthetic_score, np.quantile(real, QUANTILES).round(5).tolist() if len(real) else [], len(real))


def fit_none_of_these(known: np.ndarray, shares: np.ndarray, outliers: Outliers, prior: float) -> NoneOfThese:
    """Fit the curve by logistic regression of outliers against known images at even odds, then shift it to the prior.

    `shares` weigh the known images by subject. Stand-in scores make up for few real outliers, or none. They lie between
    the synthetic outliers' score and the median known image's, and most of them near the former.
    """
    middle = float(np.median(known))
    span = max(middle - outliers.synthetic_score, float(known.std()), 1e-6)
    stand_ins = middle - span * np.cbrt(QUANTILES)  # the root moves most of them to the synthetic end
    real = np.array(outliers.quantiles)
    # The outliers together weigh as much as the known images.
    per_outlier = shares.sum() / (STAND_INS + outliers.images) / len(QUANTILES)
    outlier_weights = per_outlier * np.repeat([STAND_INS, outliers.images], [len(stand_ins), len(real)])
    distances = (middle - np.concatenate([known, stand_ins, real])) / span
    weights = np.concatenate([shares, outlier_weights])
    is_outlier = np.arange(len(distances)) >= len(known)
    fit = LogisticRegression(C=SLOPE_SPREAD**2, tol=1e-8, max_iter=1000).fit(distances[:, None], is_outlier, weights)
    slope = max(float(fit.coef_[0, 0]), 1e-3) / span
    return NoneOfThese(
        prior=prior,
        slope=slope,
        even_at=middle + (fit.intercept_[0] + special.logit(prior)) / slope,
        synthetic_score=outliers.synthetic_score,
        outlier_quantiles=outliers.quantiles,
        outlier_count=outliers.images,
    )
