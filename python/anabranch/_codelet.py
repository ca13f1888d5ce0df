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

    work: object
    arguments: tuple[Any, ...] | None
    """Those of a launch. A function gets the call's."""
    seconds: float | None
    code: int = 0
    """The hash of a function."""
    is_library: bool = False


@dataclass
class Variant:
    name: str
    body: Any
    """A function, a kernel, or the native half of one of our own library variants."""
    when: Callable[..., Any] | None
    cost: Callable[..., float] | None
    launch: Callable[..., Any] | None
    kind: str | None = None
    """For a library variant, the kind of device. Our own are for "blas"."""
    identity: "Identity | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Variant, (self.name, self.body, self.when, self.cost, self.launch, self.kind)

    def sort(self) -> str:
        return self.kind or ("kernel" if isinstance(self.body, _native.Kernel) else "function")

    def answer(self, arguments: Sequence[Any], shown: Sequence[Any]) -> Answer | None:
        if self.when and not self.when(*shown):
            return None
        seconds = self.cost(*shown) if self.cost else None
        if isinstance(self.body, _native.BlasVariant):
            return Answer(self.body, None, seconds, is_library=True)
        if not isinstance(self.body, _native.Kernel):
            if not (self.identity and self.identity.is_current()):
                # Most programs do not need it, and its imports are slow.
                from ._identity import Identity

                self.identity = Identity(self.body)
            return Answer(self.body, None, seconds, self.identity.code, self.kind is not None)
        shape = next((a.shape for a in shown if isinstance(a, Handle)), 1)
        launch = self.launch(*shown) if self.launch else self.body.forall(shape)
        return Answer(launch, launch.kernel._bind(arguments, None), seconds)


class Codelet:
    """A named task body with variants, which are Python functions, kernels or calls of libraries.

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
            self._add(Variant(name or "", body, when, cost, launch))
            return body

        return add

    def library_variant(
        self,
        kind: str,
        *,
        name: str | None = None,
        when: Callable[..., Any] | None = None,
        cost: Callable[..., float] | None = None,
    ) -> Callable[[Body], Body]:
        """Return a decorator that adds a function which calls a library on one kind of device.

        `kind` is `"cuda"`, `"hip"` or `"opencl"`. The function gets a `DeviceStream`, and then the
        call's arguments with a `DeviceView` for each access. It queues its work on that stream and
        returns without waiting. The options are those of `variant`.
        """
        if kind not in ("cuda", "hip", "opencl"):
            raise ArgumentError(f'a library variant is for "cuda", "hip" or "opencl", not {kind!r}')

        def add(body: Body) -> Body:
            if not callable(body) or isinstance(body, _native.Kernel | _native.Launch):
                raise ArgumentError(f"a library variant is a function, not {body!r}")
            self._add(Variant(name or "", body, when, cost, None, kind))
            return body

        return add

    def _add(self, variant: Variant) -> None:
        variant.name = variant.name or str(getattr(variant.body, "__name__", "variant"))
        if any(other.name == variant.name for other in self._variants):
            variant.name += f" {len(self._variants) + 1}"
        self._variants.append(variant)
        self._core = _native.Codelet(self.name, [(v.name, v.sort()) for v in self._variants])

    def _answers(self, arguments: Sequence[Any]) -> list[Answer | None]:
        shown = [a.handle if isinstance(a, Access) else a for a in arguments]
        return [variant.answer(arguments, shown) for variant in self._variants]
