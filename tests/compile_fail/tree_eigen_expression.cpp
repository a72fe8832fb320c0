// error: pleach: an Eigen expression, view or sparse matrix cannot be in a tree
#include <pleach/tree/flatten.hpp>

int main() { pleach::leaf_count(Eigen::Vector2d::Zero()); }
