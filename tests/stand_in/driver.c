// A libcuda.so.1 whose functions are those of tests.stand_in. It is loaded only by Python.
extern int PyGILState_Ensure(void);
extern void PyGILState_Release(int);
extern void *PyImport_ImportModule(const char *);
extern void *PyObject_CallMethod(void *, const char *, const char *, ...);
extern void *PyLong_AsVoidPtr(void *);

int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
    int state = PyGILState_Ensure();
    void *module = PyImport_ImportModule("tests.stand_in");
    *function = PyLong_AsVoidPtr(PyObject_CallMethod(module, "address_of", "s", name));
    PyGILState_Release(state);
    return 0;
}
