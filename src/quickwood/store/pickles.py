"""The state that pickle, joblib and `copy` see."""

from typing import Any

from quickwood.store.container import FORMAT, VERSION_KEY, check_version
from quickwood.store.fitted import HELD, from_plain, refusing, to_plain


def state_of(model: Any) -> dict[str, Any]:
    """The fitted parts in their plain form. Parameters and other attributes are left to pickle, as they are."""
    attributes = {name: value for name, value in vars(model).items() if name not in (*HELD, *model._caches)}
    return {VERSION_KEY: FORMAT, "attributes": attributes} | (to_plain(vars(model)) if "_forest" in vars(model) else {})


def restore(model: Any, state: dict[str, Any]) -> None:
    with refusing(f"unpickle this {type(model).__name__}"):
        check_version(state[VERSION_KEY])
        vars(model).update(state["attributes"])
        if "forest" in state:
            vars(model).update(from_plain(state))
            model._clear_caches()
            model._check_loaded()
