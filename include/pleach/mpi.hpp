// Kernel matrices and optimal transport whose rows are spread over MPI ranks. Link pleach::mpi.
#pragma once

#include <pleach/linalg.hpp>
#include <pleach/mpi/align.hpp>
#include <pleach/mpi/kernel_matrix.hpp>
#include <pleach/mpi/sinkhorn.hpp>
