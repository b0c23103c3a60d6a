cmake_minimum_required(VERSION 4.4)
project(softsign CXX)
find_package(Doppio REQUIRED)

add_library(softsign MODULE softsign.cc)
target_link_libraries(softsign Doppio::doppio)
