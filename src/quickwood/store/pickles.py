"""The state that pickle, joblib and `copy` see."""

from typing import Any

from quickwood.store.container import FORMAT, VERSION_KEY, check_version
from quickwood.store.fitted import HELD, from_plain, to_plain
from quickwood.store.refusals import refusing

_FITTED_KEY = "quickwood_fitted"


def state_of(model: Any) -> dict[str, Any]:
    """The fitted parts in their plain form. Parameters and other attributes are left to pickle, as they are."""
    attributes = {name: value for name, value in vars(model).items() if name not in (*HELD, *model._caches)}
    return attributes | {VERSION_KEY: FORMAT, _FITTED_KEY: to_plain(vars(model)) if "_forest" in vars(model) else None}


def restore(model: Any, state: dict[str, Any]) -> None:
    with refusing(f"unpickle this {type(model).__name__}"):
        attributes = dict(state)
        check_version(attributes.pop(VERSION_KEY))
        plain = attributes.pop(_FITTED_KEY)
        vars(model).update(attributes)
        if plain is not None:
            vars(model).update(from_plain(plain))
            model._clear_caches()
            model._check_loaded()
