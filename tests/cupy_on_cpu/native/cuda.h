// The parts of CUDA C that CuPy's kernels use, in plain C++. It is read before each kernel.
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "scheduler.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __shared__ static  // blocks run one after another
#define __align__(bytes) alignas(bytes)

// Barriers and shuffles.

inline void __syncthreads() { wait_for_block(); }
inline void __syncwarp(unsigned mask = 0) { wait_for_warp(); }

template <class T>
T value_in_thread(unsigned other, T value) {
  memcpy(shuffle_slots[thread_number], &value, sizeof value);
  wait_for_warp();
  memcpy(&value, shuffle_slots[other], sizeof value);
  wait_for_warp();
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned bits, int width = WARP_SIZE) {
  return value_in_thread(thread_number ^ bits, value);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = WARP_SIZE) {
  const bool has_source = thread_number % width >= distance;
  return value_in_thread(has_source ? thread_number - distance : thread_number, value);
}

// Only one thread runs at a time, so any update is atomic.
template <class T, class U>
T atomicAdd(T* address, U amount) {
  const T old = *address;
  *address += amount;
  return old;
}

// Arithmetic.

template <class A, class B>
using CommonNumber = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;

// As in CUDA, these skip a NaN.
template <class A, class B>
CommonNumber<A, B> min(A a, B b) {
  return a < b || b != b ? a : b;
}

template <class A, class B>
CommonNumber<A, B> max(A a, B b) {
  return a > b || b != b ? a : b;
}

inline float rsqrt(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(unsigned bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(unsigned long long bits) { return __builtin_bit_cast(double, bits); }

// CuPy's own headers are read here, so that they are compiled once for all kernels.
#include <cupy/carray.cuh>
#include <cupy/complex.cuh>
#include <cupy/float16.cuh>
#include <cupy/math_constants.h>

// A launch gives a kernel's arguments as a table of pointers.

template <class... Parameters, size_t... positions>
void call_with(void (*kernel)(Parameters...), void** arguments, std::index_sequence<positions...>) {
  kernel(*static_cast<Parameters*>(arguments[positions])...);
}

template <class... Parameters>
void call_with(void (*kernel)(Parameters...), void** arguments) {
  call_with(kernel, arguments, std::index_sequence_for<Parameters...>{});
}
