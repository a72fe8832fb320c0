// The pairwise engine: evaluates f(x_i, y_j) in tiles or in strips of rows, and reduces it. It has
// no public names; kernel matrices and transport plans are built on it.
#pragma once

#include <pleach/pairwise/dense.hpp>
#include <pleach/pairwise/distance.hpp>
#include <pleach/pairwise/fill.hpp>
#include <pleach/pairwise/fold.hpp>
#include <pleach/pairwise/function.hpp>
#include <pleach/pairwise/memory.hpp>
#include <pleach/pairwise/peaks.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/product.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/pairwise/softmax_rows.hpp>
#include <pleach/pairwise/softmin.hpp>
#include <pleach/pairwise/strips.hpp>
#include <pleach/pairwise/sweep.hpp>
#include <pleach/pairwise/tile.hpp>
