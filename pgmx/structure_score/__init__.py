"""Structure scores, for pgmx's learners and for pgmpy's."""

from pgmx.structure_score.named import AIC, BIC, K2, MDL, BDeu, BICGauss, LogLikelihood, MixedScore

__all__ = ["AIC", "BIC", "K2", "MDL", "BDeu", "BICGauss", "LogLikelihood", "MixedScore"]
