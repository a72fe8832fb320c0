// error: pleach: the leaves of a temporary would dangle
#include <pleach/tree/flatten.hpp>

int main() { pleach::leaves(std::pair{1.0, 2.0}); }
