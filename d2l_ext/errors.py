"""The errors that commands and notebooks report as one plain message, without a traceback."""


class UserError(ValueError):
    """Something the user can mend; the message names the cause."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through code that the reader did not write.
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", [])]


class MissingFramework(UserError, ImportError):
    """MXNet or PyTorch is needed; the message says what to install."""


class MissingHyperparam(UserError, KeyError):
    """A rule asked for a setting that it was not given."""

    __str__ = UserError.__str__  # type: ignore[assignment]  # KeyError's would add quotes


class Unnamed(UserError, AttributeError):
    """A rule asked for the name of a parameter that has none."""


class UnreadHyperparams(UserError):
    """Settings that the rule never asked for."""

    def __init__(self, keys: list[str]) -> None:
        super().__init__(keys)
        self.keys = keys

    def __str__(self) -> str:
        names = ", ".join(map(repr, self.keys))
        return (
            f"the rule never read the hyperparameter {names}. If you typed its value into the "
            f"rule, put hyperparams[{self.keys[0]!r}] back, and set the value where you call the "
            "trainer. If the rule has no such setting, leave it out. If it reads it only in "
            f"other runs, say so with @declare(settings={self.keys!r})."
        )
