"""Answers list requests under any strategy: pages of users' lists, similar items and named lists."""
