// Kernels, and their lazy matrices.
#pragma once

#include <pleach/kernel/algebra.hpp>
#include <pleach/kernel/kernels.hpp>
#include <pleach/kernel/lengthscale.hpp>
#include <pleach/kernel/make.hpp>
#include <pleach/kernel/matrix.hpp>
