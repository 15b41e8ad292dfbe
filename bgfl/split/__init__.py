"""Split learning inside one site (Bharti and McGibney, 2021): its devices, their helpers and its edge server."""
