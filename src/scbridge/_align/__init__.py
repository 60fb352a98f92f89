"""The linear steps that carry a query into the reference's space, and judge the fit."""
