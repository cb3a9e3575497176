"""What other tools call the families, so that an unknown name gets a useful answer."""

import re
from collections.abc import Collection

from credibly.errors import CrediblyError, listing, quoted

# These come from glm, MASS, brms, rstanarm, glmmTMB, survival and Bambi, as `_bare` writes them.
_SPELLINGS = {
    "gaussian": "normal gauss",
    "student_t": "student t tfamily scat",
    "skew_normal": "sn",
    "lognormal": "lnorm",
    "bernoulli": "logistic binary",
    "binomial": "binom",
    "beta": "betafamily betar betareg",
    "beta_binomial": "betabinom",
    "ordered_beta": "ordbeta ordbetareg",
    "negative_binomial": "negbinomial negbinomial2 negbinom negbin nbinom nbinom2 nb nb2",
    "zero_inflated_poisson": "zip zipoisson",
    "zero_inflated_negative_binomial": "zinb zeroinflatednegbinomial zinegbinomial",
    "hurdle_negative_binomial": "hurdlenegbinomial hurdlenegbin hurdlenb",
    "hurdle_gamma": "zigamma zeroinflatedgamma",
    "hurdle_lognormal": "zeroinflatedlognormal",
    "ordinal": "cumulative polr clm ocat orderedlogit orderedlogistic ordered",
    "categorical": "multinomial multinom nominal softmax",
    "com_poisson": "compois cmp conwaymaxwellpoisson",
    "cox": "coxph",
    "quantile(0.5)": "asymlaplace asymmetriclaplace median rq quantreg",
    "loglogistic": "llogis fisk",
}
# Each key is the nearest family that we have, with its purpose, to the ones named that we lack.
_NEAREST = {
    ("negative_binomial", "for counts that vary more than a Poisson's"): (
        "quasipoisson nbinom1 geometric"
    ),
    ("com_poisson", "for counts that vary too little or too much"): "genpois discreteweibull",
    ("beta_binomial", "for successes that vary more than a binomial's"): (
        "quasibinomial zeroinflatedbinomial zeroinflatedbetabinomial"
    ),
    ("hurdle_gamma", "for amounts of which some are 0"): "tweedie tw",
    ("gamma", "for positive amounts"): "inversegaussian wald",
    ("weibull", "for positive amounts and times"): "exponential frechet gompertz",
    ("lognormal", "for positive amounts with a long tail"): "exgaussian shiftedlognormal",
    ("student_t", "for an outcome with long tails"): "laplace cauchy",
    ("skew_normal", "for a lopsided outcome"): "genextremevalue gev gumbel",
    ("ordered_beta", "for shares that may be 0 or 1"): (
        "zeroinflatedbeta zerooneinflatedbeta zoib xbeta"
    ),
    ("ordinal", "for ordered categories"): "sratio cratio acat hurdlecumulative",
    ("hurdle_poisson", "which given no zeros is truncated"): "truncatedpoisson",
    ("hurdle_negative_binomial", "which given no zeros is truncated"): "truncatednbinom2",
}
_UNLIKE_ANY = "vonmises dirichlet dirichletmultinomial logisticnormal wiener mixture quasi"


def refuse_known_name(name: str, families: Collection[str]) -> None:
    """Raise if `name` is another spelling of one of the `families`, or a family that we lack."""
    key, given = _bare(name), f"family={quoted(name)}"
    for own in [*families, "quantile(0.5)"]:
        if key in [_bare(own), *_SPELLINGS.get(own, "").split()]:
            raise CrediblyError(f"{given} goes by another name here. Use family={own!r}.")
    lacking = f"{given} is a family that credibly lacks."
    for (nearest, purpose), names in _NEAREST.items():
        if key in names.split() and nearest in families:
            raise CrediblyError(f"{lacking} The nearest is family={nearest!r}, {purpose}.")
    if key in " ".join([*_NEAREST.values(), _UNLIKE_ANY]).split():
        raise CrediblyError(f"{lacking} It has {listing(sorted(families), most=len(families))}.")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
