"""The functions of runtime/controls.h. Only a process on the mock GPU can import this."""

from ctypes import CDLL, CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_uint, c_void_p

Work = CFUNCTYPE(None)
Launcher = CFUNCTYPE(None, c_char_p, c_void_p, POINTER(c_uint), POINTER(c_void_p))


def _function(name, result, *parameters):
    return CFUNCTYPE(result, *parameters)((f"mock_gpu_{name}", CDLL(None)))


set_processors = _function("set_processors", None, c_int)
host_address = _function("host_address", c_void_p, c_void_p)
is_capturing = _function("is_capturing", c_bool, c_void_p)
enqueue = _function("enqueue", None, c_void_p, Work)
limit_instructions = _function("limit_instructions", None, c_int64)
set_launcher = _function("set_launcher", None, Launcher)
forget_streams = _function("forget_streams", None, c_bool)
