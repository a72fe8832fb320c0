// error: pleach: complex and 16-bit leaves have no place in a vector of real numbers
#include <pleach/tree/ravel.hpp>

int main() { pleach::ravel(std::complex<double>()); }
