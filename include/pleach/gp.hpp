// Exact Gaussian-process regression.
#pragma once

#include <pleach/gp/fit.hpp>
#include <pleach/gp/process.hpp>
