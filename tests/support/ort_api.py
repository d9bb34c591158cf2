"""libonnxruntime's table of functions, through ctypes."""

import ctypes
import re
from ctypes import byref, c_char_p, c_void_p

from support.front import BUILD, REPOSITORY


class Api:
    """Calls a slot by its name, with every argument as one word, and raises on a status."""

    def __init__(self):
        library = ctypes.CDLL(BUILD / "ort/libonnxruntime.so.1")
        library.OrtGetApiBase.restype = ctypes.POINTER(c_void_p)
        get_api = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32)
        self.table = get_api(library.OrtGetApiBase()[0])(31)
        text = (REPOSITORY / "src/ort/slots.inc").read_text()
        self.names = re.findall(r"^(?:RETURNS\([^,]+, |[A-Z_]+\()(\w+)", text, re.MULTILINE)

    def raw(self, name, *arguments):
        signature = ctypes.CFUNCTYPE(c_void_p, *[c_void_p] * len(arguments))
        return signature(self.table[self.names.index(name)])(*arguments)

    def call(self, name, *arguments):
        if status := self.raw(name, *arguments):
            raise RuntimeError(ctypes.string_at(self.raw("GetErrorMessage", status)).decode())

    def get(self, name, *arguments):
        self.call(name, *arguments, byref(result := c_void_p()))
        return result.value


def texts(*items):
    return (c_char_p * len(items))(*(str(item).encode() for item in items))


def words(*items):
    return (c_void_p * len(items))(*items)
