"""What users get out of a solution: values, extremes, meshes, labelled arrays and pictures."""
