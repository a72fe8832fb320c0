// error: pleach: each half of a Dataset must be a matrix
#include <pleach/data/dataset.hpp>

int main() { const pleach::Dataset<double> data{}; }
