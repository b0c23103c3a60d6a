cmake_minimum_required(VERSION 4.4)
project(embed CXX)
find_package(Doppio REQUIRED)

add_executable(serve serve.cc)
target_link_libraries(serve Doppio::doppio)

add_executable(train train.cc)
target_link_libraries(train Doppio::doppio)

# tour.cc also needs Eigen, which is not in the package: link it to Eigen3::Eigen as well.
