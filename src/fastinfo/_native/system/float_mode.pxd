cdef extern from "system/float_mode.h" nogil:
    cppclass FloatMode:
        pass
    FloatMode enter_kernel_mode()
    void restore_mode(FloatMode saved)
