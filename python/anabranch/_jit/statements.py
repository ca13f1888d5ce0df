"""Translates statements, and inlines calls."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import _scopes
from .._errors import CompileError
from .appends import Appends
from .calls import is_users
from .code import Block
from .control import Arrival, Variables
from .expressions import refuse
from .frames import Frame
from .integers import Int
from .syntax import SUSPENDS, AnyLoop, Names, Syntax, bound_in, read_in, syntax_of
from .values import (
    NONE,
    Array,
    Formula,
    Group,
    NoValue,
    Number,
    Restart,
    Thing,
    Unsupported,
    Value,
    described,
    is_sequence,
)

_DEEPEST = 32
_RESULT = "the result"
_NO_EXITS = AnyLoop | ast.Continue | ast.Delete
# In nanoseconds, for a statement on numbers.
_COMPILED, _IN_PYTHON = 1, 100


@dataclass
class Jumps:
    breaks: list[Arrival] = field(default_factory=list)
    continues: list[Arrival] = field(default_factory=list)


class Statements(Appends):
    """The part of the translator that follows the flow of control."""

    is_dead = False
    """Whether no path leads here."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.jumps: list[Jumps] = []
        self.has_jumped = False
        """Whether some turns of a parallel loop may have left out what follows."""
        self._returns: list[list[Arrival]] = []

    def loop(self, node: AnyLoop) -> None:
        raise NotImplementedError

    def statements(self, block: Sequence[ast.stmt]) -> None:
        for node in block:
            if self.is_dead:
                return
            self.start(node)
            self.cost.compiled += _COMPILED
            self.cost.in_python += _IN_PYTHON
            depth, arms, conditions = len(self.frames), self.arms, self.conditions
            try:
                self._statement(node)
            except NoValue as missing:
                if len(self.frames) > depth or self.frame.statement is not node:
                    raise
                self.arms, self.conditions = arms, conditions
                self._hand_over(str(missing))

    def _hand_over(self, why: str) -> None:
        self.hand_over(why)
        self.is_dead = True

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.AnnAssign(value=None) | ast.Global() | ast.Nonlocal():
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item], [])) if (
                self._is_log(name)
            ):
                self.append(self.named(name), self.value(item))
            case ast.Expr(value):
                self.kept(self.value(value))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                found = self.value(value)
                if isinstance(target, ast.Tuple | ast.List) and not isinstance(found, Group):
                    found = Group(tuple, tuple(self._unpacked(found, target)))
                if not isinstance(target, ast.Subscript):
                    self.frame.done[value] = found = self.kept(found)
                self.bind(target, found)
            case ast.Assign(targets, value):
                self.frame.done[value] = found = self.kept(self.value(value))
                for target in targets:
                    self.bind(target, found)
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                self.bind(
                    target, self.kept(self.updated(operator, self.named(name), self.value(value)))
                )
            case ast.AugAssign(ast.Subscript(whole, key) as target, operator, value):
                array, index = self.value(whole), self.key(key)
                self.frame.node = target
                old = self.subscript(array, index)
                self.frame.node = node
                if isinstance(old, Number):
                    self.frame.done[node] = old
                new = self.updated(operator, old, self.value(value))
                is_in_place = isinstance(old, Array) and not isinstance(operator, ast.MatMult)
                if not is_in_place or (isinstance(array, Group) and array.maker is not list):
                    self.store_item(array, index, new)
            case ast.AugAssign(ast.Attribute() as target, operator, value):
                if not isinstance(
                    old := self.value(
                        ast.copy_location(ast.Attribute(target.value, target.attr), target)
                    ),
                    Array,
                ):
                    raise Unsupported(f"it assigns to the attribute `{target.attr}`")
                self.updated(operator, old, self.value(value))
            case ast.If(test, then, otherwise):
                self._branch(node, test, then, otherwise)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Break() | ast.Continue():
                if not self.jumps:
                    raise Unsupported("its `else` leaves an outer loop")
                self.arrive(
                    self.jumps[-1].breaks
                    if isinstance(node, ast.Break)
                    else self.jumps[-1].continues
                )
            case ast.Return(result):
                found = self.kept(self.value(result)) if result else NONE
                if not self._returns:
                    self.require_own_lists(
                        found.parts
                        if isinstance(found, Group) and isinstance(result, ast.List)
                        else [found]
                    )
                self._return(found)
            case ast.Assert(test):
                if __debug__:
                    self.hand_over_unless(self.test(test), "an assertion has failed")
            case ast.Raise():
                self._hand_over("it raises an exception")
            case _:
                raise refuse(node)

    def require_own_variables(self, syntax: Syntax, *nodes: ast.stmt) -> None:
        """Python could not assign to a nonlocal one after a handover either."""
        if shared := bound_in(*nodes) & syntax.declared(ast.Nonlocal):
            raise Unsupported(f"it assigns to `{min(shared)}`, which is not its own function's")

    def _is_log(self, name: str) -> bool:
        return (
            isinstance(found := self.frame.variables.get(name), Thing) and found.input in self.lists
        )

    def arrive(self, arrivals: list[Arrival]) -> None:
        """Ends the path, if there is one, where others will join it."""
        if not self.is_dead:
            arrivals.append(Arrival(self.block, dict(self.frame.variables)))
        self.is_dead = True

    def _return(self, result: Value) -> None:
        if self._returns:
            self._returns[-1].append(Arrival(self.block, {_RESULT: result}))
        else:
            self.end([result])
        self.is_dead = True

    def bind(self, target: ast.expr, value: Value) -> None:
        frame = self.frame
        match target:
            case ast.Name(name) if name in frame.syntax.shared:
                raise Unsupported(f"it assigns to the global `{name}`")
            case ast.Name(name):
                if (
                    isinstance(value, Group)
                    and not is_sequence(value)
                    and value.maker not in (range, slice)
                ):
                    raise Unsupported(f"it keeps {described(value)} in a variable")
                frame.variables[name] = value
            case ast.Subscript(whole, key):
                array, index = self.value(whole), self.key(key)
                outer, frame.node = frame.node, target
                self.store_item(array, index, value)
                frame.node = outer
                frame.stored.append(target)
            case ast.Tuple(targets) | ast.List(targets):
                # After a handover, Python would read the array again.
                if not isinstance(value, Group) and any(
                    isinstance(one, ast.Subscript) for one in targets
                ):
                    raise Unsupported("it unpacks an array into elements in this place")
                for one, part in zip(targets, self._unpacked(value, target), strict=True):
                    self.bind(one, part)
            case ast.Attribute(_, name):
                raise Unsupported(f"it assigns to the attribute `{name}`")

    def _unpacked(self, value: Value, target: ast.Tuple | ast.List) -> Sequence[Value]:
        if any(isinstance(one, ast.Starred) for one in target.elts):
            raise Unsupported("it assigns to a name with `*`")
        count = len(target.elts)
        value = value if isinstance(value, Group) else self.operand(value)
        if isinstance(value, Array | Formula):
            array = self.array(value)
            self.same_length(array.shape[0], Int(count))
            return [self.subscript(array, Int(at)) for at in range(count)]
        if not (isinstance(value, Group) and is_sequence(value) and len(value.parts) == count):
            raise Unsupported(f"it unpacks {described(value)} into {count} parts")
        return value.parts

    def live_after(self, node: ast.stmt) -> Names:
        return self.frame.syntax.after[node] | self.frame.syntax.captured

    def _branch(
        self, node: ast.stmt, test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt]
    ) -> None:
        condition, frame = self.test(test), self.frame
        if condition.known is not None:
            return self.statements(then if condition.known else otherwise)
        outer, blocks, arrivals = frame.variables, list[Block](), list[Arrival]()
        self.conditions += 1
        for arm in then, otherwise:
            frame.variables, self.is_dead = dict(outer), False
            with self.inside([]) as block:
                self._arm_of_if(arm)
                self.arrive(arrivals)
            blocks.append(block)
        self.conditions -= 1
        self.is_dead = not arrivals
        self.has_jumped |= len(arrivals) < 2
        if len(arrivals) != 1:
            after = self.meet(arrivals, outer, self.live_after(node))
            self.branch(condition, *blocks)
            frame.variables = after()
            return None
        # What the one path that goes on has computed stays in scope.
        ((block, frame.variables),) = arrivals
        if block is blocks[0]:
            self.branch(self.negated(condition), blocks[1], [])
        else:
            self.branch(condition, blocks[0], [])
        self.block += block
        return None

    def _arm_of_if(self, arm: list[ast.stmt]) -> None:
        """Python may run one that ends the whole loop, since that happens once."""
        if arm and arm[0] in self.lessons.exits:
            self.start(arm[0])
            self.hand_over(self.lessons.exits[arm[0]], may_do_anything=True)
            self.is_dead = True
            return
        is_exit = bool(arm) and self._ends_all(arm[-1]) and self._suits_python(arm)
        try:
            self.statements(arm)
        except Unsupported as why:
            if not is_exit:
                raise
            self.lessons.exits[arm[0]] = str(why)
            raise Restart from None

    def _ends_all(self, last: ast.stmt) -> bool:
        if len(self.frames) > 1 or self.is_parallel:
            return isinstance(last, ast.Raise)
        return isinstance(last, ast.Raise | ast.Return) or (
            isinstance(last, ast.Break) and len(self.jumps) == 1
        )

    def _suits_python(self, arm: list[ast.stmt]) -> bool:
        """After a handover it has copies of the variables, which no nested function would see."""
        frame = self.frame
        free = (
            frame.function.value.__code__.co_freevars
            if frame.function
            else frame.variables.keys() - frame.syntax.locals
        )
        return not (
            any(one.syntax.captured for one in self.frames)
            or read_in(*arm) & {"super", *free}
            or any(isinstance(one, _NO_EXITS) for node in arm[:-1] for one in ast.walk(node))
        )

    def gather(
        self, body: Block, arrivals: list[Arrival], outer: Variables, live: Names
    ) -> Variables:
        """Appends `body`, all of whose paths have ended, and goes on where the `arrivals` meet."""
        self.is_dead = not arrivals
        if len(arrivals) == 1 and arrivals[0].block is body:
            self.block += body
            return arrivals[0].values
        label, after = next(self.numbers), self.meet(arrivals, outer, live)
        for arrival in arrivals:
            arrival.block.append(("exit", label))
        self.emit("block", label, body)
        return after()

    def inline(self, function: Thing, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        is_library, caller = function.value.__module__ == f"{__package__}.prelude", self.frame
        name = function.value.__name__
        if not (is_library or is_users(function.value, self.namespace.value)):
            raise Unsupported(f"it calls `{name}`")
        self.attribute(function, "__code__")
        try:
            syntax = syntax_of(function.value)
        except CompileError:
            raise Unsupported(f"it calls `{name}`, whose source cannot be found") from None
        if any(frame.syntax is syntax for frame in self.frames) or len(self.frames) > _DEEPEST:
            raise Unsupported(f"`{name}` calls itself")
        if function.value.__code__.co_flags & SUSPENDS:
            raise Unsupported(f"it calls `{name}`, which is a generator")
        self.require_own_variables(syntax, *syntax.body)
        variables = self._parameters(
            function,
            syntax,
            list(map(self.kept, arguments)),
            {key: self.kept(one) for key, one in keywords.items()},
        )
        call = caller.node if isinstance(caller.node, ast.expr) else None
        self.frames.append(
            Frame(
                syntax,
                function,
                variables,
                self.new_key(),
                syntax.body[0],
                syntax.body[0],
                call,
                is_library,
            )
        )
        outer, self.arms = self.arms, 0
        self._returns.append(returns := list[Arrival]())
        with self.inside([]) as body:
            self.statements(syntax.body)
            if not self.is_dead:
                self._return(NONE)
        self._returns.pop()
        results = self.gather(body, returns, {}, frozenset([_RESULT]))
        self.frames.pop()
        self.arms, self.is_dead = outer, False
        if not returns:
            raise NoValue(f"`{name}` never returns")
        return results[_RESULT]

    def _parameters(
        self, function: Thing, syntax: Syntax, arguments: list[Value], keywords: dict[str, Value]
    ) -> Variables:
        given = syntax.definition.args
        names = [one.arg for one in (*given.posonlyargs, *given.args)]
        variables, rest = dict(zip(names, arguments, strict=False)), tuple(arguments[len(names) :])
        if given.vararg:
            variables[given.vararg.arg], rest = Group(tuple, rest), ()
        takes = {one.arg for one in (*given.args, *given.kwonlyargs)} - {*variables}
        if rest or given.kwarg or not keywords.keys() <= takes:
            raise Unsupported(
                f"`{syntax.name}` is called with arguments that it does not take, or takes `**`"
            )
        variables |= keywords
        for name in _scopes.parameters(syntax.definition):
            if name not in variables:
                variables[name] = self._default(
                    function, name, names.index(name) - len(names) if name in names else None
                )
        return variables

    def _default(self, function: Thing, name: str, position: int | None) -> Value:
        defaults = self.attribute(
            function, "__kwdefaults__" if position is None else "__defaults__"
        )
        if (
            isinstance(defaults, Group)
            and position is not None
            and -position <= len(defaults.parts)
        ):
            return defaults.parts[position]
        if isinstance(defaults, Thing) and defaults.value and (found := self.item(defaults, name)):
            return found
        raise Unsupported(f"`{function.value.__name__}` is not given `{name}`")
