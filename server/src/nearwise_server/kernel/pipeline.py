"""Has LLVM optimise a kernel once, with all its helpers. This stands on numba's private parts.

numba would optimise each helper, along with all that it calls, and make machine code of it, and
do so again at each level of calls. That was half of all the time spent compiling.
"""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        functions = {function.name: function for function in self._final_module.functions}
        for name, function in functions.items():
            # LLVM draws no conclusions from a function that another module could replace. An
            # internal one would not do: the loader would bind other modules' calls to it.
            if name.startswith("_ZN") and function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.private
        if "NRT_incref" in functions:
            # This has an extra round, which takes the counting of references out of loops.
            super()._optimize_final_module()
        else:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True
        return super().compile_extra(function)


class Helper(CPUDispatcher):  # type: ignore[misc]
    """Has no machine code of its own, so only compiled code can call it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]):
        super().__init__(function, targetoptions=options, pipeline_class=_HelperCompiler)

    def add_overload(self, result: Any) -> None:
        # numba finds a callee by its entry point, for which any object will do.
        result = self.overloads[result.signature.args] = result._replace(entry_point=object())
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile again for each constant that is passed."""
        keywords = {name: types.unliteral(kind) for name, kind in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)
