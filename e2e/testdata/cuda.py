"""Squares numbers on a GPU, with nothing but the driver, and prints their sum.

With an argument it then does so again and again, and counts the rounds in that file.
"""

import ctypes
import os
import sys

N = 1024
PTX = b"""
.version 6.0
.target sm_70
.address_size 64
.visible .entry square(.param .u64 out) {
    .reg .b32 %r<3>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd1, %rd1;
    mov.u32 %r1, %tid.x;
    mul.lo.u32 %r2, %r1, %r1;
    mul.wide.u32 %rd2, %r1, 4;
    add.u64 %rd3, %rd1, %rd2;
    st.global.u32 [%rd3], %r2;
    ret;
}
"""
cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *args):
    if status := getattr(cuda, name)(*args):
        sys.exit(f"{name} failed with {status}")


context, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuModuleLoadData", ctypes.byref(module), PTX)
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"square")
call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(4 * N))


def compute():
    squares = (ctypes.c_uint32 * N)()
    call("cuMemsetD32_v2", memory, 0, ctypes.c_size_t(N))
    call("cuLaunchKernel", kernel, 1, 1, 1, N, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(memory)), None)
    call("cuMemcpyDtoH_v2", squares, memory, ctypes.c_size_t(4 * N))
    return sum(squares)


first, rounds = compute(), 0
print(first, flush=True)
while sys.argv[1:] and compute() == first:
    rounds += 1
    with open(sys.argv[1] + ".new", "w") as f:
        f.write(str(rounds))
    os.rename(sys.argv[1] + ".new", sys.argv[1])
