"""Task bodies with several variants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from . import _native
from ._errors import ArgumentError
from ._handles import Access, Handle

if TYPE_CHECKING:
    from ._identity import Identity

Body = TypeVar("Body", bound=Callable[..., Any])


class Answer(NamedTuple):
    """What a variant would do for one call."""

    work: Callable[..., Any]
    arguments: tuple[Any, ...] | None
    """Those of a launch. A function gets the call's."""
    seconds: float | None
    code: int = 0
    """The hash of a function."""


@dataclass
class Variant:
    name: str
    body: Callable[..., Any]
    when: Callable[..., Any] | None
    cost: Callable[..., float] | None
    launch: Callable[..., Any] | None
    identity: "Identity | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Variant, (self.name, self.body, self.when, self.cost, self.launch)

    def answer(self, arguments: Sequence[Any], shown: Sequence[Any]) -> Answer | None:
        if self.when and not self.when(*shown):
            return None
        seconds = self.cost(*shown) if self.cost else None
        if not isinstance(self.body, _native.Kernel):
            if not (self.identity and self.identity.is_current()):
                # Most programs do not need it, and its imports are slow.
                from ._identity import Identity

                self.identity = Identity(self.body)
            return Answer(self.body, None, seconds, self.identity.code)
        shape = next((a.shape for a in shown if isinstance(a, Handle)), 1)
        launch = self.launch(*shown) if self.launch else self.body.forall(shape)
        return Answer(launch, launch.kernel._bind(arguments, None), seconds)


class Codelet:
    """A named task body with variants, which are Python functions or kernels.

    All take the same arguments and compute the same result. For each `Flow.call`, the runtime
    chooses a variant and a device by the times that it has measured, and keeps those under `name`.
    """

    def __init__(self, name: str, *variants: Callable[..., Any]) -> None:
        if not isinstance(name, str):
            raise ArgumentError(f"a codelet's first argument is its name, not {name!r}")
        self.name = name
        self._variants: list[Variant] = []
        self._core = _native.Codelet(name, [])
        for body in variants:
            self.variant()(body)

    def __repr__(self) -> str:
        return f"<Codelet {self.name}: {', '.join(v.name for v in self._variants)}>"

    def variant(
        self,
        *,
        name: str | None = None,
        when: Callable[..., Any] | None = None,
        cost: Callable[..., float] | None = None,
        launch: Callable[..., Any] | None = None,
    ) -> Callable[[Body], Body]:
        """Return a decorator that adds a function or a kernel.

        The three functions get each call's arguments, with handles for accesses. `when` says
        whether the variant applies. `cost` gives its seconds, in place of measurements. `launch`
        gives a kernel's launch, which by default is `forall` the shape of the first handle.
        """

        def add(body: Body) -> Body:
            if not callable(body):
                raise ArgumentError(f"a variant is a function or a kernel, not {body!r}")
            label = name or str(getattr(body, "__name__", "variant"))
            if any(variant.name == label for variant in self._variants):
                label += f" {len(self._variants) + 1}"
            self._variants.append(Variant(label, body, when, cost, launch))
            kinds = [(v.name, isinstance(v.body, _native.Kernel)) for v in self._variants]
            self._core = _native.Codelet(self.name, kinds)
            return body

        return add

    def _answers(self, arguments: Sequence[Any]) -> list[Answer | None]:
        shown = [a.handle if isinstance(a, Access) else a for a in arguments]
        return [variant.answer(arguments, shown) for variant in self._variants]
