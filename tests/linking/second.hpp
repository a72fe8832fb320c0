#pragma once

#include <pleach/pleach.hpp>

Eigen::MatrixXd draw(pleach::Index rows);
