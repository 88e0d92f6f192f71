"""`bz.models.glm`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...arguments import one_of
from ...data import frames
from ...data.intake import Missing
from ...errors import DataError
from ...formula.intake import read_formula, read_outline
from ...priors import PriorLike
from ...zoo_model import ZooModel
from .priors import with_priors
from .responses import FAMILIES, in_order, refuse_classes, require_two_classes


def glm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    priors: Mapping[str, PriorLike] | None = None,
    weights: str | None = None,
    trials: str | None = None,
    se: str | None = None,
    order: Sequence[Any] | str | None = None,
    missing: Missing = "raise",
) -> ZooModel:
    """A generalised linear model, from a formula. With the default priors:

        beta[j] ~ Normal(0, w / s[j])
        intercept + typical(X)·beta ~ Normal(the response's level on the link's scale, w)
        η[i] = intercept + X[i]·beta + offset[i]
        y[i] ~ family(the inverse link of η[i], the family's parameters)

    Here s[j] is the sd of feature j given the others. The width w is 2.5 sd(y) under the identity
    link, and 2.5 or more under the others. Where the formula has products or powers, each prior is
    on a slope at average values of the rest, so that no origin or unit changes a conclusion.

    A group term such as (1 + x | g) adds Z[i]·g_effect[g[i]] to η[i], where Z holds its columns.
    A smooth s(x) adds x to X, and B(x[i])·coef to η[i], where B is a cubic spline basis:

        g_sd[t] ~ HalfStudentT(3, u / the root mean square of Z's column t)
        g_corr ~ LKJ(1)
        g_effect[level] ~ Normal(0, diag(g_sd) g_corr diag(g_sd))
        sd ~ HalfCauchy(2.5 sd(y) under the identity link, and 2.5 or more under the others)
        coef[q] ~ Normal(0, sd)

    Here u is sd(y) under the identity link, and 1.5 or more under the others. For these priors,
    slopes that are correlated with an intercept are centred at their means. Under a link other
    than the identity, group terms also widen the priors of the fixed part.

    Printing the model shows every prior. Read more in docs/glm.md.

    Parameters
    ----------
    formula : str
        Such as "log(y) ~ x * colour + s(age) + (1 + x | school)". See docs/formulas.md.
    data : DataFrame or dict
        The columns that the formula names. Other columns are ignored.
    family : str, default "gaussian"
        One of "gaussian", "student_t", "bernoulli", "binomial", "poisson", "negative_binomial",
        "gamma", "ordinal" and "categorical".
    link : str, optional
        "probit" in place of "logit" for "bernoulli", "binomial" and "ordinal". Counts and "gamma"
        have the log link, and the first two families the identity.
    priors : dict, optional
        From the name of a posterior variable, a term or a feature, to a PyMC `.dist()` in your
        data's units, or to a number that fixes it. "g_sd[x]" names one term's sd. For "g_corr",
        give a positive number, the eta of its LKJ prior.
    weights : str, optional
        A column that says how many rows each row stands for. A weight of 2 counts a row twice.
    trials : str, optional
        The column of each row's number of trials, which "binomial" needs.
    se : str, optional
        The column of each row's known noise sd, which replaces `sigma`.
    order : sequence or str, optional
        The classes of an "ordinal" response from lowest to highest, as a list or separated by
        commas. Numbers and an ordered Categorical need none.
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out rows with a missing or infinite value, and says how many.

    Returns
    -------
    ZooModel
        A PyMC model of `intercept`, `beta` (feature), and by family `sigma`, `nu`, `dispersion`,
        `shape` or `cutpoints`, less any that are fixed. The cutpoints replace the intercept.
        A factor g adds `g_effect` (g, g_term), `g_sd` (g_term) and, for correlated terms, `g_corr`.
        If slopes are centred, the last two derive from `g_sd_centred` and `g_corr_centred`. A
        smooth adds `s(x)_sd` and `s(x)_coef`.

    See Also
    --------
    linear_regression, logistic_regression : Two of these families, from a matrix.
    bayeszoo.predict : Predictions for new rows, which are transformed as the old ones were.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> data = bz.datasets.load("pima")
    >>> model = bz.models.glm("diabetic ~ log(glucose) + bmi * age", data, family="bernoulli")
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> list(bz.summary(fit, ["beta"]).index)
    ['beta[log(glucose)]', 'beta[bmi]', 'beta[age]', 'beta[bmi:age]']
    """
    choice = FAMILIES[one_of(family, "family", *FAMILIES)]
    link = choice.links[0] if link is None else link
    one_of(link, f"With family={family!r}, link", *choice.links)
    for role, given in {"trials": trials, "se": se, "order": order}.items():
        takers = [name for name, each in FAMILIES.items() if each.takes == role] or ["ordinal"]
        if given is not None and family not in takers:
            raise DataError(
                f"{role} is for family={' or '.join(map(repr, takers))}, not {family!r}."
            )
    if choice.takes == "trials" and trials is None:
        raise DataError(
            "family='binomial' needs trials, the name of the column of each row's number of "
            "trials. For a response of two classes, use family='bernoulli'."
        )
    frame = frames.read_frame(data, "data")
    columns: dict[str, Any] = {"weights": weights, "trials": trials, "se": se}
    is_ordered, roles = False, dict[str, str]()
    if frame.has_names:  # Otherwise read_formula says what is wrong.
        outline, roles = read_outline(formula, frame.labels, **columns)
        if outline.response.kind == "column":
            y = frames.tidy(frame.rows[outline.response.value])
            is_ordered = bool(getattr(y.dtype, "ordered", False))
            if family == "bernoulli":
                require_two_classes(y)
            elif choice.target == "numbers":
                refuse_classes(y, family)
    table, read, counts = read_formula(
        formula,
        frame,
        target=choice.target,
        missing=missing,
        needs_intercept=family == "ordinal",
        **columns,
    )
    table = in_order(table, order, is_ordered) if family == "ordinal" else table
    return ZooModel(with_priors(table, read, family, link, roles, counts, priors))
