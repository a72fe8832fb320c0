// error: pleach: take wants row numbers, not a mask of bools
#include <pleach/batch/models.hpp>

int main() { pleach::take(std::vector<int>(), std::vector<bool>()); }
