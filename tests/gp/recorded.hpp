// What GPyTorch computed: see fixtures/make.py.
#pragma once

#include "support/testing.hpp"

#include <fstream>
#include <string>

inline Eigen::MatrixXd recorded(const std::string& wanted) {
  std::ifstream file(PLEACH_TEST_DIR "/gp/fixtures/gpytorch.txt");
  std::string name;
  pl::Index rows = 0;
  pl::Index cols = 0;
  while (file >> name >> rows >> cols) {
    Eigen::MatrixXd transposed(cols, rows);
    for (pl::Index k = 0; k < transposed.size(); ++k) file >> transposed.data()[k];
    if (name == wanted) return transposed.transpose();
  }
  FAIL("there is no record of " << wanted);
  return {};
}
