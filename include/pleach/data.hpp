// Datasets, and what is done to them on the way to training.
#pragma once

#include <pleach/data/dataset.hpp>
