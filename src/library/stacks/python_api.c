/* Calls into the process's CPython. Only the stable part of the C API is used. */
#include "stacks/python_api.h"

enum { FILE_INPUT = 257 };

void *python_api_run(const char *source, const char *module, const char *variable, void *value)
{
    void (*release)(void *) = PYTHON(void, Py_DecRef, void *);
    int (*set)(void *, const char *, void *) =
        PYTHON(int, PyDict_SetItemString, void *, const char *, void *);
    void *globals = PYTHON(void *, PyDict_New, void)();
    void *name = PYTHON(void *, PyUnicode_FromString, const char *)(module);
    void *code = PYTHON(void *, Py_CompileString, const char *, const char *,
                        int)(source, "<gpuguard>", FILE_INPUT);
    void *outcome = NULL;
    if (globals && name && code && value && set(globals, variable, value) == 0 &&
        set(globals, "__name__", name) == 0 &&
        set(globals, "__builtins__", PYTHON(void *, PyEval_GetBuiltins, void)()) == 0)
        outcome = PYTHON(void *, PyEval_EvalCode, void *, void *, void *)(code, globals, globals);
    if (!outcome) {
        PYTHON(void, PyErr_Clear, void)();
        release(globals);
        globals = NULL;
    }
    release(outcome);
    release(code);
    release(name);
    release(value);
    return globals;
}
