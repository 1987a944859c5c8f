"""The formulae behind the scores, and their block bootstrap."""

import numpy as np
from scipy.special import stdtrit

STATISTICS = ("error", "squared_error", "acc", "crps", "variance")

# Long name, whether it has the field's units, and the range that it can take.
SCORES = {
    "rmse": ("RMSE", True, (0, np.inf)),
    "bias": ("Bias", True, (-np.inf, np.inf)),
    "acc": ("Anomaly correlation", False, (-1, 1)),
    "crps": ("Fair CRPS", True, (0, np.inf)),
    "spread": ("Ensemble spread", True, (0, np.inf)),
    "spread_error_ratio": ("Spread over error", False, (0, np.inf)),
    "rmse_over_persistence": ("RMSE over that of persistence", False, (0, np.inf)),
}
_RESAMPLES = 300


@np.errstate(invalid="ignore", divide="ignore")
def map_statistics(
    forecast: np.ndarray, truth: np.ndarray, normal: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the area means (statistic, region, lead), and rank shares (region, lead, rank).

    `forecast` is (lead, member, latitude, longitude), `truth` and its climatology `normal` are
    (lead, latitude, longitude), and `weights` (point, region). A masked field is scored where
    all three are known. In any other, a forecast's NaN makes the score NaN.
    """
    errors = (forecast - truth[:, None]).reshape(len(truth), forecast.shape[1], -1)
    anomaly, members = (truth - normal).reshape(len(truth), -1), forecast.shape[1]
    error = errors.mean(axis=1)
    known = np.isfinite(anomaly)
    whole = known.all()
    known = known if whole else known & np.isfinite(error)
    areas = weights.sum(axis=0) if whole else known @ weights

    def mean(values: np.ndarray) -> np.ndarray:
        return ((values if whole else np.where(known, values, 0)) @ weights / areas).T

    # From the forecast itself, so that climatology's anomaly is exactly zero.
    departure = (forecast.mean(axis=1) - normal).reshape(len(truth), -1)
    acc = mean(departure * anomaly) / np.sqrt(mean(departure**2) * mean(anomaly**2))
    crps, variance = mean(np.abs(errors).mean(axis=1)), np.full(acc.shape, np.nan)
    ranks = np.zeros((*acc.shape, members + 1))
    if members > 1:
        # The sum of |x_i - x_j| over pairs, from the sorted members.
        gaps = (2 * np.arange(members) - members + 1).astype(errors.dtype) @ np.sort(errors, axis=1)
        crps -= mean(gaps) / (members * (members - 1))
        variance = mean(errors.var(axis=1, ddof=1))
        # A truth that ties with members, as where no rain falls, is shared among their ranks.
        below, reach = (errors < 0).sum(axis=1), (errors <= 0).sum(axis=1)
        share = 1 / (reach - below + 1 + 0 * error)
        for rank in range(members + 1):
            ranks[..., rank] = mean(share * ((below <= rank) & (rank <= reach)))
    return np.stack([mean(error), mean(error**2), acc, crps, variance]), ranks


@np.errstate(invalid="ignore", divide="ignore")
def _scores(means: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Turn means (statistic, model, ...) into `SCORES`. Persistence is the last model but one."""
    error, squared, acc, crps, variance = means
    rmse, spread = np.sqrt(squared), np.sqrt(variance)
    # The mean of M members errs by √((M + 1) / M) times their spread, if they are reliable.
    size = np.sqrt(1 + 1 / members)[:, None, None, None]
    return np.stack([rmse, error, acc, crps, spread, size * spread / rmse, rmse / rmse[-2]])


@np.errstate(invalid="ignore")
def bootstrap(
    sums: np.ndarray, counts: np.ndarray, members: np.ndarray, seed: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each score with its 95% interval.

    `sums` is (block, statistic, model, field, region, lead), over `counts` starts in each block.
    Whole blocks are resampled, the same for all models. Percentiles of few blocks would be far
    too narrow, so the interval is Student's t times the resamples' deviation. One block gives
    no interval.
    """
    blocks, generator = len(counts), np.random.default_rng(seed)
    values = _scores(sums.sum(axis=0) / counts.sum(), members)
    margin = np.full(values.shape, np.nan)
    if blocks > 1:
        squares = np.zeros(values.shape)
        for drawn in generator.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES):
            squares += (
                _scores(np.tensordot(drawn, sums, 1) / (drawn @ counts), members) - values
            ) ** 2
        margin = stdtrit(blocks - 1, 0.975) * np.sqrt(squares / _RESAMPLES * blocks / (blocks - 1))
    return {
        name: (value, np.clip([value - half, value + half], *limits))
        for (name, (*_, limits)), value, half in zip(SCORES.items(), values, margin, strict=True)
    }
