"""The distributions, by the names that ``policy_kwargs={"distribution": ...}`` takes."""

from pg_agents.distributions.dirichlet import Beta, Dirichlet
from pg_agents.distributions.gaussian import Gaussian, StateDependentExploration
from pg_agents.distributions.policy import Policy
from pg_agents.distributions.product import Product
from pg_agents.distributions.softmax import Logistic, Softmax
from pg_agents.distributions.squashed import Clamped, Squashed

# Unless one is named, an agent takes the first that suits its actions.
DISTRIBUTIONS: dict[str, type[Policy]] = {
    "softmax": Softmax,
    "gaussian": Gaussian,
    "logistic": Logistic,
    "sde": StateDependentExploration,
    "product": Product,
    "squashed": Squashed,
    "beta": Beta,
    "dirichlet": Dirichlet,
    "clamped": Clamped,
}
