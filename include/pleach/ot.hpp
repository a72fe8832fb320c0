// Optimal transport: Sinkhorn, exact assignment, the divergence, and the batch aligner.
#pragma once

#include <pleach/ot/align.hpp>
#include <pleach/ot/aligned.hpp>
#include <pleach/ot/assignment.hpp>
#include <pleach/ot/costs.hpp>
#include <pleach/ot/divergence.hpp>
#include <pleach/ot/measure.hpp>
#include <pleach/ot/options.hpp>
#include <pleach/ot/plan.hpp>
#include <pleach/ot/sinkhorn.hpp>
