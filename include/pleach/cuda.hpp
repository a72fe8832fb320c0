// Kernel products and optimal transport on an NVIDIA GPU. Compile with nvcc, and link pleach::cuda.
#pragma once

#ifndef __CUDACC__
#error "pleach: <pleach/cuda.hpp> is for .cu files, compiled by nvcc"
#elif !defined(__CUDACC_RELAXED_CONSTEXPR__)
#error "pleach: <pleach/cuda.hpp> needs --expt-relaxed-constexpr, which pleach::cuda adds in CMake"
#endif

#include <pleach/cuda/kernel_matrix.hpp>
#include <pleach/cuda/runtime.cuh>
#include <pleach/cuda/sinkhorn.hpp>
#include <pleach/linalg.hpp>
