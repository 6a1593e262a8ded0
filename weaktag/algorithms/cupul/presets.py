"""The paper's settings for each of its corpora (Table 4 and Appendix D), with the priors of its authors' code.

That code has no BC5CDR, whose priors are the estimates of Conf-MPU's authors. The paper has `cut=overall` and
`clamp=word`, which scored lower on validation sentences.
"""

from typing import Any

_WIKIGOLD_PRIORS = "PER:0.0417,LOC:0.0379,ORG:0.0456,MISC:0.0346"
_TWITTER_PRIORS = (
    "company:0.0046,facility:0.0047,geo_loc:0.0072,movie:0.0018,musicartist:0.0026,"
    "other:0.0123,person:0.0148,product:0.0040,sportsteam:0.0017,tvshow:0.0015"
)
_ONTONOTES_PRIORS = (
    "CARDINAL:0.0075,DATE:0.0220,EVENT:0.0017,FAC:0.0012,GPE:0.0149,LANGUAGE:0.0001,"
    "LAW:0.0008,LOC:0.0020,MONEY:0.0076,NORP:0.0044,ORDINAL:0.0011,ORG:0.0294,"
    "PERCENT:0.0051,PERSON:0.0176,PRODUCT:0.0015,QUANTITY:0.0017,TIME:0.0025,WORK_OF_ART:0.0021"
)
"""The validation set's frequencies. The authors' code has those of the test set."""
_SHARED = {
    "layers": "all",
    "batch_size": 32,
    "voters": 5,
    "curricula": 5,
    "tau": 0.5,
    "cut": "type",
    "clamp": "none",
    "ramp": 0,
    "voter_learning_rate": 1e-5,
}
_COLUMNS = ("drop_outside", "epochs", "gamma", "stage_epochs", "learning_rate", "exponent", "priors")
_ROWS = {
    "conll03": (0.3, 1, 20, 1, 1e-5, 1, "PER:0.0315,LOC:0.0377,ORG:0.0354,MISC:0.0155"),
    "twitter": (0.1, 5, 10, 2, 7e-5, 0, _TWITTER_PRIORS),
    # Table 4 prints a γ of 20, but Appendix D calls it small, and the authors' script has 0.6.
    "ontonotes": (0.3, 1, 0.6, 1, 3e-5, 0, _ONTONOTES_PRIORS),
    "wikigold": (0.1, 10, 10, 2, 1e-5, 1, _WIKIGOLD_PRIORS),
    "webpage": (0.1, 15, 10, 2, 5e-5, 1, _WIKIGOLD_PRIORS),
    "bc5cdr": (0.3, 5, 20, 1, 1e-5, 1, "Chemical:0.0503,Disease:0.0504"),
    "qtl": (0.3, 1, 20, 1, 5e-5, 1, "Trait:0.0382,Gene:0.0099"),
}

PRESETS: dict[str, dict[str, Any]] = {
    name: _SHARED | dict(zip(_COLUMNS, row, strict=True)) for name, row in _ROWS.items()
}
# With the absolute error from the first step, as in the paper, the model loses the rare type MISC.
PRESETS["conll03"]["ramp"] = 400
PRESETS["conll03-kb"] = PRESETS["conll03"]

GOLD_PRIORS = (_WIKIGOLD_PRIORS, _TWITTER_PRIORS, _ONTONOTES_PRIORS)
"""These are frequencies of gold labels, which a user would not have."""
