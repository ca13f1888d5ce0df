"""Rewrites a function's syntax for its *twin*, the copy that runs in its place.

The twin tells the session of each value that comes in or goes out, and offers each loop to the
compiler. Its helpers are free variables whose names no program can have.
"""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from .. import _scopes
from .._source import Definition
from .syntax import NOTHING, AnyLoop, Names, Syntax, bound_in

N = TypeVar("N", bound=ast.AST)
_ITERATORS = frozenset(["enumerate", "zip", "reversed"])
_PLAIN_BUILTINS = _ITERATORS.union(
    ["len", "range", "abs", "min", "max", "round", "divmod", "pow", "slice", "super"],
    ["int", "float", "bool", "complex"],
)
"""These take lazy arrays as they take NumPy's."""

_LIFTED = """
try:
    _result = ({names})
except NameError:
    _result = _gather(_locals(), {strings})
_result = _loop(_globals(), *_result)
if _result is None:
    ...
elif _result[0] is not _ENDED:
    return _enter(_result[0])
else:
    pass{outputs}
    _result = None
"""
_OUTPUT = """
    if _result[{at}] is not _UNBOUND: {name} = _enter(_result[{at}])"""


def helper(name: str) -> str:
    return f"<{name}>"


class Rewriter(ast.NodeTransformer):
    """It changes a copy, and keeps the loops of the original for the translator."""

    def __init__(
        self, syntax: Syntax, free: Sequence[str], namespace: dict[str, Any], numpys: Names
    ) -> None:
        self.loops: list[tuple[Syntax, AnyLoop, Names]] = []
        """Each with the variables that it can see."""
        self.nested: list[Syntax] = []
        self._syntax, self._visible = syntax, syntax.locals.union(free)
        self._namespace, self._numpys = namespace, numpys
        copies: dict[int, Any] = {}
        self._root: Definition = copy.deepcopy(syntax.definition, copies)
        self._originals = {
            copies[id(node)]: node
            for node in ast.walk(syntax.definition)
            if isinstance(node, AnyLoop | Definition)
        }
        self._is_nested = False
        self._iterated = {*_iterated(self._root)}
        self._deferred = NOTHING
        """The parameters that are entered only if Python runs a loop."""

    def twin(self) -> Definition:
        """It has no decorators, defaults or annotations, which belong to the function and not to
        its code."""
        root, given = self._root, self._root.args
        given.defaults, given.kw_defaults = [], [None] * len(given.kw_defaults)
        for parameter in ast.walk(given):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
        if isinstance(root, ast.FunctionDef):
            root.decorator_list, root.returns = [], None
            vars(root)["type_params"] = []
        self._rewrite_body(root)
        return root

    def _call(self, name: str, *arguments: ast.expr) -> ast.expr:
        function = ast.copy_location(ast.Name(helper(name), ast.Load()), arguments[0])
        return ast.copy_location(ast.Call(function, list(arguments), []), arguments[0])

    def _passed(self, name: str, variables: Sequence[str], like: ast.AST) -> list[ast.stmt]:
        """Statements that give each variable what this helper makes of its value."""
        made = [
            ast.Assign(
                [ast.Name(one, ast.Store())],
                ast.Call(ast.Name(helper(name), ast.Load()), [ast.Name(one, ast.Load())], []),
            )
            for one in variables
        ]
        return [_located(one, like) for one in made]

    def _rewrite_body(self, node: Definition) -> None:
        parameters = _scopes.parameters(node)
        if isinstance(node, ast.Lambda):
            self._forget(frozenset(parameters))
            node.body = self._given(self.visit(node.body))
        else:
            # Entering an array takes longer than a short loop does, which has no need of it.
            self._deferred = (
                frozenset(parameters) - _needed_outside_loops(node) - self._syntax.captured
            )
            first = self._passed(
                "enter", [one for one in parameters if one not in self._deferred], node.body[0]
            )
            start = int(ast.get_docstring(node) is not None)
            node.body = [*node.body[:start], *first, *self._block(node.body[start:])]

    def _forget(self, names: Names) -> None:
        """These variables are entered wherever they are read, since no statement can do that."""
        self._syntax = copy.copy(self._syntax)
        self._syntax.locals -= names

    def _inside(self, node: N) -> N:
        """With its parts rewritten, and not itself."""
        self.generic_visit(node)
        return node

    def _given(self, value: ast.expr) -> ast.expr:
        return self._call("give", value) if self._is_nested else value

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return self._inside(ast.Module(block, [])).body

    def visit_FunctionDef(self, node: Definition) -> Definition:
        if any(isinstance(one, ast.Yield | ast.YieldFrom) for one in ast.walk(node)):
            return node
        outer = self._syntax, self._visible, self._is_nested, self._deferred
        self._syntax = Syntax(self._originals[node], self._syntax.file)  # type: ignore[arg-type]
        self._visible, self._is_nested = self._visible | self._syntax.locals, True
        self.nested.append(self._syntax)
        self._rewrite_body(node)
        self._syntax, self._visible, self._is_nested, self._deferred = outer
        return node

    visit_Lambda = visit_FunctionDef

    def _unchanged(self, node: N) -> N:
        return node

    visit_ClassDef = visit_AsyncFunctionDef = visit_arg = _unchanged

    def _as_numpys(self, node: ast.expr) -> ast.expr:
        return self._call("settle", self._call("leave", node))

    def visit_Match(self, node: ast.Match) -> ast.Match:
        node.subject = self._as_numpys(self.visit(node.subject))
        for case in node.cases:
            case.guard = case.guard and self.visit(case.guard)
            # What a pattern binds on one side of a `|`, it binds on the other.
            case.body = [*self._after_binding([case.pattern], node, True), *self._block(case.body)]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.BinOp:
        self.generic_visit(node)
        # It may format a list of arrays.
        if isinstance(node.op, ast.Mod) and not isinstance(node.right, ast.Constant):
            node.right = self._call("settle", node.right)
        return node

    def visit_Return(self, node: ast.Return) -> ast.Return:
        node.value = node.value and self._given(self.visit(node.value))
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_outside = node.id not in self._syntax.locals or node.id in self._syntax.shared
        return self._call("enter", node) if is_outside and isinstance(node.ctx, ast.Load) else node

    def _member(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = self._call(
                "owner" if isinstance(node, ast.Attribute) else "target", node.value
            )
        elif isinstance(node, ast.Attribute) and node.attr == "__class__":
            node.value = self._as_numpys(node.value)
        return self._call("enter", node) if isinstance(node.ctx, ast.Load) else node

    visit_Attribute = visit_Subscript = _member

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = root = node.func
        while isinstance(root, ast.Attribute):
            root = root.value
        name = root.id if isinstance(root, ast.Name) and root.id not in self._visible else ""
        # The list in `np.stack([a, b])` goes nowhere else, so its arrays stay lazy.
        keeps = name in self._numpys
        node.args = [
            self._inside(one) if keeps and isinstance(one, ast.List) else self.visit(one)
            for one in node.args
        ]
        node.keywords = [self.visit(one) for one in node.keywords]
        if function is root and name not in self._namespace and self._is_plain(name, node):
            for one in node.args:
                if isinstance(one, ast.Starred):
                    one.value = self._call("enter_each", one.value)
        else:
            # What is called is no array, so it need not be entered.
            bare = (
                self._inside(function)
                if isinstance(function, ast.Attribute | ast.Name)
                else self.visit(function)
            )
            node.func = self._call("callee", bare)
        return node

    def _is_plain(self, name: str, call: ast.Call) -> bool:
        """Whether it looks at no array in a list, and puts none where other code may find it."""
        if name in ("min", "max"):
            return len(call.args) > 1 and not call.keywords
        return call in self._iterated if name in _ITERATORS else name in _PLAIN_BUILTINS

    def _leaving(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            return ast.copy_location(
                ast.Starred(self._call("leave_each", node.value), ast.Load()), node
            )
        return node if isinstance(node, ast.Constant) else self._call("leave", node)

    def visit_List(self, node: ast.List) -> ast.List:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.elts = list(map(self._leaving, node.elts))
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.Dict:
        self.generic_visit(node)
        node.values = list(map(self._leaving, node.values))
        return node

    def visit_ListComp(
        self, node: ast.ListComp | ast.DictComp | ast.SetComp | ast.GeneratorExp
    ) -> ast.expr:
        outer = self._syntax
        self._forget(bound_in(*(one.target for one in node.generators)))
        self.generic_visit(node)
        self._syntax = outer
        if isinstance(node, ast.DictComp):
            node.value = self._leaving(node.value)
        elif not isinstance(node, ast.SetComp):
            node.elt = self._leaving(node.elt)
        return node

    visit_DictComp = visit_SetComp = visit_GeneratorExp = visit_ListComp

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = self._call("settle", node.value)
        return node

    def _after_binding(
        self, targets: Sequence[ast.AST], like: ast.AST, is_new: bool
    ) -> list[ast.stmt]:
        """Unless they are `is_new`, the values of plain names have been entered already."""
        unpacked = bound_in(*(one for one in targets if is_new or not isinstance(one, ast.Name)))
        shared = self._syntax.shared
        return self._passed("enter", sorted(unpacked - shared), like) + self._passed(
            "leave", sorted(bound_in(*targets) & shared), like
        )

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        is_display = isinstance(node.value, ast.Tuple) and all(
            isinstance(one, ast.Tuple)
            and all(isinstance(part, ast.Name | ast.Subscript) for part in one.elts)
            for one in node.targets
        )
        self.generic_visit(node)
        after = self._after_binding(node.targets, node, False)
        return [
            node,
            *(
                after
                if not is_display
                or self._syntax.shared
                or any(isinstance(one, ast.Starred) for one in ast.walk(node))
                else []
            ),
        ]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return (
            self.visit_Assign(ast.copy_location(ast.Assign([node.target], node.value), node))
            if node.value
            else [node]
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        shared = sorted(bound_in(node.target) & self._syntax.shared)
        return [*self._passed("enter", shared, node), node, *self._passed("leave", shared, node)]

    def _settling(self, like: ast.AST) -> ast.stmt:
        return _located(
            ast.Expr(
                ast.Call(ast.Name(helper("settle"), ast.Load()), [ast.Tuple([], ast.Load())], [])
            ),
            like,
        )

    def visit_Try(self, node: Any) -> list[ast.stmt]:
        """An error that comes late has to come inside the statement that it belongs to."""
        self.generic_visit(node)
        targets = [item.optional_vars for item in getattr(node, "items", []) if item.optional_vars]
        node.body = [
            *self._after_binding(targets, node, True),
            *node.body,
            self._settling(node.body[-1]),
        ]
        return [self._settling(node), node]

    visit_With = visit_TryStar = visit_Try

    def visit_For(self, node: AnyLoop) -> list[ast.stmt]:
        original, loop = self._originals[node], helper(f"loop {len(self.loops)}")
        assert isinstance(original, AnyLoop)
        self.loops.append((self._syntax, original, self._visible))
        names, outputs = self._syntax.crossing(original, self._visible)
        deferred, self._deferred = self._deferred, NOTHING
        self.generic_visit(node)
        self._deferred = deferred
        turn = _located(
            ast.Expr(
                ast.Call(ast.Attribute(ast.Name(loop, ast.Load()), "turn", ast.Load()), [], [])
            ),
            node,
        )
        node.body[:0] = [
            turn,
            *(self._after_binding([node.target], node, True) if isinstance(node, ast.For) else []),
        ]
        # The text has names of ours alone. The user's are put in afterwards.
        text = _LIFTED.format(
            names="".join(f"name{at}, " for at in range(len(names))),
            strings=repr(names),
            outputs="".join(
                _OUTPUT.format(at=at + 1, name=f"output{at}") for at in range(len(outputs))
            ),
        )
        renamed = (
            {"_loop": loop}
            | {f"name{at}": one for at, one in enumerate(names)}
            | {f"output{at}": one for at, one in enumerate(outputs)}
        )
        statements = [_located(one, node) for one in ast.parse(text).body]
        for name in (
            inner for one in statements for inner in ast.walk(one) if isinstance(inner, ast.Name)
        ):
            name.id = renamed.get(name.id, helper(name.id[1:]) if name.id[0] == "_" else name.id)
        choice = statements[-1]
        assert isinstance(choice, ast.If)
        returning = choice.orelse[0]
        assert isinstance(returning, ast.If)
        choice.body = [
            *self._passed("enter", [one for one in names if one in deferred], node),
            node,
        ]
        for one in returning.body:
            assert isinstance(one, ast.Return) and one.value
            one.value = self._given(one.value)
        return statements

    visit_While = visit_For


def _iterated(root: ast.AST) -> Iterator[ast.AST]:
    """The calls in what its loops and comprehensions go over, unless another call gets them."""
    pending = [
        node.iter for node in ast.walk(root) if isinstance(node, ast.For | ast.comprehension)
    ]
    while pending:
        if (
            isinstance(call := pending.pop(), ast.Call)
            and getattr(call.func, "id", "") in _ITERATORS
        ):
            yield call
            pending += call.args


def _needed_outside_loops(node: ast.AST) -> Names:
    """The names that it reads for more than a shape or a dtype, other than in its loops."""
    match node:
        case ast.For() | ast.While():
            return NOTHING
        case ast.Attribute(ast.Name(), "shape" | "size" | "ndim" | "dtype", ast.Load()) | ast.Call(
            ast.Name("len"), [ast.Name()]
        ):
            return NOTHING
        case ast.Name(name):
            return frozenset([name])
    return NOTHING.union(*map(_needed_outside_loops, ast.iter_child_nodes(node)))


def _located(node: N, like: Any) -> N:
    """At the first line of `like`."""
    for inner in ast.walk(node):
        inner.lineno = inner.end_lineno = like.lineno  # type: ignore[attr-defined]
        inner.col_offset = inner.end_col_offset = -1  # type: ignore[attr-defined]
    return node
