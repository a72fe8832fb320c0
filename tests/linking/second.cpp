#include "second.hpp"

Eigen::MatrixXd draw(pleach::Index rows) { return pleach::normal(pleach::Key{0}, rows); }
