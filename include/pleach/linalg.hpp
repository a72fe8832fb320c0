// Linear operators, and solves and log-determinants of the symmetric positive definite ones.
#pragma once

#include <pleach/linalg/cholesky.hpp>
#include <pleach/linalg/log_determinant.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/pivoted_cholesky.hpp>
#include <pleach/linalg/sharding.hpp>
#include <pleach/linalg/solve.hpp>
