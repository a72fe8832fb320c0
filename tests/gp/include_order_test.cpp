// No name in the headers of a process may hide a public one that a later header needs.
#include <pleach/gp.hpp>

// This must come second.
#include <pleach/batch.hpp>

static_assert(pleach::Axis::none != pleach::Axis::columns);
