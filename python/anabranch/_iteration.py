"""Turns what a `for` goes over into a range of integers, and an element for each."""

import ast
from collections.abc import Callable, Sequence

from ._constants import Constant
from ._nodes import Node
from ._scopes import Scopes
from ._values import Value

Element = Callable[[Value], Value]


class Iteration(Scopes):
    """The part of a function's translator that handles the heads of loops."""

    _code: list[Node]

    def emit(self, tag: str, *fields: object) -> None:
        self._code.append(self.node(tag, *fields))

    def iteration(self, syntax: ast.expr) -> tuple[list[Value], Element]:
        """The start, stop and step of a loop's counter, and the element for a value of that."""
        if bounds := self.range_of(syntax):
            return bounds, lambda counter: counter
        function, call = self.called(syntax)
        given = call.args if call else []
        if function is reversed and len(given) == 1 and (bounds := self.range_of(given[0])):
            start, stop, step = bounds
            if step == Constant(1):
                start, stop = (self.keep(bound, self._code)() for bound in (start, stop))
                last, end = (self.builtin("bound", bound) for bound in (stop, start))
                ends = [self.builtin("-", bound, Constant(1)) for bound in (last, end)]
                return [*ends, Constant(-1)], lambda counter: counter
            length, element = self.turned(*self.counted([start, stop, step]))
        else:
            length, element = self.sequence(syntax)
        return [Constant(0), length, Constant(1)], element

    def sequence(self, syntax: ast.expr) -> tuple[Value, Element]:
        """The length of anything that a loop can go over, and its elements."""
        if bounds := self.range_of(syntax):
            return self.counted(bounds)
        function, call = self.called(syntax)
        given = call.args if call else []
        options = {keyword.arg: keyword.value for keyword in call.keywords} if call else {}
        if function is enumerate and given and len(given) + len(options) <= 2:
            length, element = self.sequence(given[0])
            written = [*given[1:], *options.values()]
            first = self.keep(self.value(written[0]) if written else Constant(0), self._code)
            return length, lambda index: self.builtin(
                "()", self.builtin("+", self.builtin("bound", first()), index), element(index)
            )
        if function is reversed and len(given) == 1:
            return self.turned(*self.sequence(given[0]))
        if function is zip and given and options.keys() <= {"strict"}:
            lengths, elements = zip(*map(self.sequence, given), strict=True)
            length = self.builtin("least", *lengths)
            if options and self.truth(self.value(options["strict"])) is not False:
                agree = self.node("compare", ["=="] * len(lengths), self.codes([length, *lengths]))
                self.emit("assert", agree, "the arguments of `zip` differ in length")
            return length, lambda index: self.builtin("()", *(each(index) for each in elements))
        whole = self.keep(self.listed(syntax), self._code)
        return self.builtin("count", whole()), lambda index: self.builtin("[]", whole(), index)

    def counted(self, bounds: Sequence[Value]) -> tuple[Value, Element]:
        """A range as a sequence."""
        start, stop, step = (self.keep(self.builtin("bound", one), self._code) for one in bounds)
        length = self.builtin("range length", start(), stop(), step())
        return length, lambda index: self.builtin("+", start(), self.builtin("*", index, step()))

    def turned(self, length: Value, element: Element) -> tuple[Value, Element]:
        """A sequence from its end."""
        last = self.keep(self.builtin("-", length, Constant(1)), self._code)
        return length, lambda index: element(self.builtin("-", last(), index))
