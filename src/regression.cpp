// pleach::compiled: the float and double cores of Gaussian processes, for any kernel.
#include <pleach/pairwise/points.hpp>  // Its instances are in transport.cpp.

#undef PLEACH_EXTERN
#define PLEACH_EXTERN
#include <pleach/gp.hpp>
