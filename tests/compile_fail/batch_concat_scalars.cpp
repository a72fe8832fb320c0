// error: pleach: batches of different scalar types cannot be joined
#include <pleach/batch/models.hpp>

int main() { pleach::concat(Eigen::VectorXd(), Eigen::VectorXf()); }
